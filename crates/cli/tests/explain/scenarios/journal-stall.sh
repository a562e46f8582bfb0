# A log beside a writer that keeps the journal committing on a slow disk, and alone.
lab=size=128m,latency=20ms,mount=data=journal
touch data bulk
! is_bad || beside 'dd if=/dev/zero of=bulk bs=4k count=50 oflag=sync conv=notrunc'
either 'load append 200' 'load append 20'
