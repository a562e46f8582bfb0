# Saving all of a file for each change, and only the change.
lab=size=128m
either 'load save-by-rename 40' 'load save-changes 10'
