# Commits on a volume that is far away, and too few to feel that.
lab=size=128m,latency=10ms
cold 1
either 'load commit 30' 'load commit 1; sleep 0.5'
