# Deleting on a filesystem that discards at once, and on one that does not. The lab's `sync` makes a discard slow.
lab=size=128m,latency=2ms,mount=sync
truncate -s 16M image
mkfs.ext4 -q -O ^has_journal -E nodiscard image
mkdir files
mount -o "loop,$(is_bad || echo no)discard" image files
afterwards "umount '$PWD/files'"
head -c 400k /dev/zero | split -a 3 -b 4k - files/data
sync -f files
either 'rm files/data*' 'rm files/data*'
