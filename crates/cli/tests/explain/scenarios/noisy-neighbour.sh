# Commits beside a heavy writer, and beside a light one.
lab=size=256m,bandwidth=50m
cold 1
if is_bad; then
    beside 'dd if=/dev/zero of=backup bs=4M count=2 conv=fsync,notrunc'
else
    beside 'dd if=/dev/zero of=backup bs=4k count=1 oflag=direct conv=notrunc; sleep 0.05'
fi
sleep 0.2
either 'load commit 30' 'load commit 30'
