# Scattered page faults on a cold file, and on a warm one.
lab=size=128m
cold 32
is_bad || cat data >/dev/null
either 'load touch-pages 1500' 'load touch-pages 1500'
