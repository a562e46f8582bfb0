# One file is polled, and looked at a few times.
lab=size=128m
touch data
either 'load stat 100000' 'load stat 10'
