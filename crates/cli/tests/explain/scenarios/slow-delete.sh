# Deleting on a filesystem that discards at once, and on one that does not.
lab=size=256m
truncate -s 64M image
mkfs.ext4 -q -O ^has_journal -E nodiscard image
mkdir files
mount -o "loop,$(is_bad || echo no)discard" image files
afterwards "umount '$PWD/files'"
head -c 12000k /dev/zero | split -a 3 -b 4k - files/data
sync -f files
sync -f .
either 'rm files/data*' 'rm files/data*'
