# Four writers extend one file, and one file each.
lab=size=128m,latency=500us
writers='for n in 1 2 3 4; do dd if=/dev/zero of=$name bs=4k count=150 oflag=direct,append conv=notrunc status=none & done; wait'
either "${writers/\$name/data}" "${writers/\$name/data\$n}"
