#!/bin/bash
# A stand-in for nvidia-smi. It answers from the files in the folder "answers" beside it, and only what they hold.
cd "$(dirname "$0")/answers" || exit 1
[[ ! -e hang ]] || exec sleep infinity

case $* in
-q) cat q ;;
'-q -x') cat xml ;;
'-q -d UTILIZATION') cat samples ;;
dmon*) cat dmon ;;
'topo -m') cat topo ;;
'pmon -c 1') cat pmon ;;
'nvlink -gt d') cat nvlink ;;
--query-gpu=*' --format=csv,noheader')
	awk -F ', ' -v asked="${1#*=}" '
		BEGIN { count = split(asked, names, ",") }
		NR == 1 {
			for (i = 1; i <= NF; i++) { sub(/ \[.*/, "", $i); column[$i] = i }
			for (i = 1; i <= count; i++) if (!(names[i] in column)) { print "no field " names[i]; exit 2 }
		}
		NR > 1 && NF { for (i = 1; i <= count; i++) printf "%s%s", $column[names[i]], i < count ? ", " : "\n" }
	' csv
	;;
*) exit 2 ;;
esac
