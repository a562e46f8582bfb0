# The same with no temporary file.
lab=size=128m
either 'load save-in-place 40' 'load save-in-place 1'
