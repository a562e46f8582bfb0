# Reads on a volume that is capped, and too few to feel the cap.
lab=size=128m,iops=300
cold 4
either 'load scatter-direct 300' 'load scatter-direct 3; sleep 0.3'
