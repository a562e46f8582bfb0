# Scattered reads of a cold file, and a scan of it.
lab=size=128m
cold 64
either 'load scatter 1500' 'dd if=data of=/dev/null bs=8k count=1500 status=none'
