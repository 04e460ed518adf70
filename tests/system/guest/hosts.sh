#!/bin/bash
# shellcheck source=tests/system/guest/service.sh
. /opt/test/service.sh
defaults=/etc/default/$unit drop_ins=/etc/systemd/system/$unit.service.d
mkdir $drop_ins
cp simulator.so $driver/libnvidia-ml.so.1

# shellcheck source=tests/system/guest/upgrade.sh
. upgrade.sh
# shellcheck source=tests/system/guest/no-store.sh
. no-store.sh
# shellcheck source=tests/system/guest/options.sh
. options.sh
# shellcheck source=tests/system/guest/mig.sh
. mig.sh
echo finished
