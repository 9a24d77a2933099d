"""Recompute the ICRC of every packet in IPv4 captures with scapy. Prints how many there were."""
import sys

from scapy.contrib.roce import BTH
from scapy.layers.inet import IP
from scapy.utils import PcapReader

count = 0
for path in sys.argv[1:]:
    for number, frame in enumerate(PcapReader(path), 1):
        packet = IP(bytes(frame[IP]))
        recorded = bytes(packet)[-4:]
        packet[BTH].icrc = None
        computed = bytes(packet)[-4:]
        if computed != recorded:
            sys.exit(f"{path}: packet {number} has ICRC {recorded.hex()}, scapy computes {computed.hex()}")
        count += 1
print(count)
