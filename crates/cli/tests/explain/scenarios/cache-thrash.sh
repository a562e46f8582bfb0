# Lookups in a file that is larger than memory, and in one that fits.
lab=size=256m
cold 48
limit memory memory.limit_in_bytes "$(is_bad && echo 16M || echo 256M)"
either "$join load scatter-large 3000" "$join load scatter-large 3000"
