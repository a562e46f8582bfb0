# Unmounting an overlay above dirty data, and a volatile one.
lab=size=256m,bandwidth=100m
overlay "$(is_bad || echo ,volatile)"
head -c 48M /dev/zero >data
either 'umount -n root' 'umount -n root'
