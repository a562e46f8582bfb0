# Writing a file over after truncating it, and after deleting it.
lab=size=256m,bandwidth=100m
cold 1
write='head -c 24M /dev/zero >data'
either "$write; $write; $write" "rm data; $write; rm data; $write"
