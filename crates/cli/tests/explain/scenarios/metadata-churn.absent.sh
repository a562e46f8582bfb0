# A name is looked up in vain, often and a few times.
lab=size=128m
either 'load stat-absent 100000' 'load stat-absent 10'
