# Python imports modules that are not cached, and modules that are.
lab=size=128m,latency=500us
mkdir data
for number in $(seq 200); do printf 'TEXT = "%020000d"\n' 0 >"data/module$number.py"; done
sync -f .
! is_bad || for module in data/*; do dd if="$module" iflag=nocache count=0 status=none; done
import="cd data; /usr/bin/python3 -BSc 'for n in range(1, 201): __import__(f\"module{n}\")'"
either "$import" "$import"
