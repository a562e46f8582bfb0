# A log beside a writer that fills the journal, and alone.
lab=size=128m,bandwidth=20m,mount=data=journal
! is_bad || beside 'dd if=/dev/zero of=bulk bs=1M count=8 conv=fsync,notrunc'
either 'load append 200' 'load append 20'
