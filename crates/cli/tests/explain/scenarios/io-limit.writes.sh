# Direct writes under a cap on bytes, and with a cap only on reads.
lab=size=128m
limit blkio "blkio.throttle.$(is_bad && echo write || echo read)_bps_device" "$(device) $((8 << 20))"
write="$join dd if=/dev/zero of=data bs=256k count=48 oflag=direct conv=fsync status=none"
either "$write" "$write"
