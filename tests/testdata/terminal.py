"""Runs `rxed run` as a job on a terminal, as a shell would, and types at it."""
import os
import pty
import signal
import sys

JOB = """
import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGUSR1])
print("terminal", os.isatty(0), os.tcgetpgrp(0) == os.getpgrp(), flush=True)
while True:
    info = signal.sigwaitinfo([signal.SIGINT, signal.SIGUSR1])
    if info.si_signo == signal.SIGUSR1:
        sys.exit(7)
    print("interrupt", "sent" if info.si_pid else "typed", flush=True)
"""

signal.alarm(50)
master, slave = pty.openpty()
terminal = os.open(os.ttyname(slave), os.O_RDWR)
signal.signal(signal.SIGTTOU, signal.SIG_IGN)
output, job_output = os.pipe()
job = os.fork()
if job == 0:
    os.setpgid(0, 0)
    os.tcsetpgrp(terminal, os.getpid())
    signal.signal(signal.SIGTTOU, signal.SIG_DFL)
    os.dup2(terminal, 0)
    os.dup2(job_output, 1)
    os.execvp("rxed", ["rxed", "run", *sys.argv[1:], "--", sys.executable, "-c", JOB])
os.close(job_output)
lines = os.fdopen(output)

print(lines.readline(), end="")
os.write(master, b"\x03")
print(lines.readline(), end="")

os.write(master, b"\x1a")
status = os.waitpid(job, os.WUNTRACED)[1]
print("stopped by", signal.Signals(os.WSTOPSIG(status)).name)
os.killpg(job, signal.SIGCONT)

os.kill(job, signal.SIGINT)
print(lines.readline(), end="")
os.kill(job, signal.SIGUSR1)
print(lines.read(), end="")
print("exit", os.waitstatus_to_exitcode(os.waitpid(job, 0)[1]))
