# Reads beside a scan that starts later, and beside none.
lab=size=256m,bandwidth=50m
cold 4
cold 16 backup
beside 'if [ -e go ]; then dd if=backup of=/dev/null bs=2M iflag=direct; else sleep 0.02; fi'
either 'load scatter-direct 300; sleep 0.3; : >go; sleep 0.1; load scatter-direct 40' 'load scatter-direct 340'
