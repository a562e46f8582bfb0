# Work that sleeps for as many reasons as it can. It runs in a lab, whose root is $1, and finds a
# cold folder named tree there. $2 is a program that stores to a mapping of the file that it is given.
dd() { command dd status=none "$@"; }
in_parallel() { for n in 1 2 3 4; do "$@" $n & done; wait; }

find tree -type f -size +1 -exec cat {} + > /dev/null
dd if=cold of=/dev/null bs=64k count=64
dd if=/dev/zero of=cold bs=1000 count=200 seek=5000 conv=notrunc
dd if=/dev/zero of=log bs=512 count=100 oflag=sync
dd if=/dev/zero of=log bs=512 count=100 oflag=dsync conv=notrunc
for n in $(seq 40); do echo "create table if not exists t(x); insert into t values($n);"; done | sqlite3 db
cp -r tree copy
sync -f .
rm -r copy

dd if=/dev/zero of=direct bs=64k count=100 oflag=direct
dd if=direct of=/dev/null bs=16k iflag=direct
"$2" direct
dd if=/dev/zero of=big bs=1M count=48
dd if=/dev/zero of=big bs=1M count=16
dd if=/dev/zero of=new bs=1M count=8
mv new big
fallocate --punch-hole --length 1M big
truncate --size 0 big
sync big

overwrite() { dd if=/dev/zero of=shared bs=256k count=40 conv=notrunc,fsync; }
append() { dd if=/dev/zero of=shared bs=4k count=40 conv=notrunc oflag=direct,append; }
create() { touch $(seq -f "crowd/$1.%g" 300); sync crowd; rm crowd/$1.*; }
mkdir crowd
in_parallel overwrite
in_parallel append
in_parallel create

fsfreeze --freeze "$1"
(sleep 0.1; fsfreeze --unfreeze "$1") &
echo thawed >> log
wait
flock --close log sh -c 'flock log true & sleep 0.1'
wait
