# A scan of a volume that is capped, cold and warm.
lab=size=128m,bandwidth=20m
cold 24
is_bad || cat data >/dev/null
either 'cat data >/dev/null' 'cat data >/dev/null'
