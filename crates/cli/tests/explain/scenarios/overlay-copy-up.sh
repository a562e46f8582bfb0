# A small write to a large lower file, and to an upper one.
lab=size=256m,bandwidth=200m
mkdir lower upper
cold 48 "$(is_bad && echo lower || echo upper)/data"
overlay
write='dd if=/dev/zero of=root/data bs=8k count=1 conv=notrunc status=none'
either "$write" "$write"
