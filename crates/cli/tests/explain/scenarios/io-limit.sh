# Reads under a cap on requests, and under one that is never reached.
lab=size=128m
cold 32
limit blkio blkio.throttle.read_iops_device "$(device) $(is_bad && echo 200 || echo 1000000)"
either "$join load scatter 300" "$join load scatter 300"
