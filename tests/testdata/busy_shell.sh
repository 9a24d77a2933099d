# Starts 2,000 jobs, whose SIGCHLDs arrive while the shell tests, sources and
# globs files. Prints how many rounds ran, and how many answers were wrong.
mkdir files && cd files || exit
: >a.x
: >b.x
echo 'sourced=yes' >lib.sh
wrong=0 round=0
while [ $round -lt 2000 ]; do
	round=$((round + 1)) sourced=no
	/bin/true &
	[ -f a.x ] && [ -d . ] && [ -r b.x ] && [ ! -e missing ] || wrong=$((wrong + 1))
	[ -d /sys/class/infiniband/mlx5_0 ] || wrong=$((wrong + 1))
	command . ./lib.sh
	[ $sourced = yes ] || wrong=$((wrong + 1))
	command -v ls >/dev/null || wrong=$((wrong + 1))
	set -- *.x
	[ "$*" = "a.x b.x" ] || wrong=$((wrong + 1))
done
wait
echo "$round rounds, $wrong wrong"
