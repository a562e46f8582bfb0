# Lookups through a FUSE daemon that caches nothing, and of the same file directly.
lab=size=128m
mkdir store remote
touch store/data
bindfs -o attr_timeout=0,entry_timeout=0 store remote
afterwards "umount '$PWD/remote'"
either 'cd remote; load stat 2000' 'cd store; load stat 10'
