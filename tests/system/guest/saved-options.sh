# shellcheck shell=bash
# usage: for_each_way_of_saving FUNCTION
# Calls it with a description, a printf format for a defaults file in which %s stands for a flag, and any other encoding.
for_each_way_of_saving() {
	"$1" "Windows line ends and a byte order mark" '\xef\xbb\xbfOPTIONS="--log-level=info %s"\r\n'
	"$1" "single quotes and no final newline" "# OPTIONS=--pin-dir=/old\nOPTIONS='--log-level=info %s'"
	"$1" "no quotes, and spaces around the =" '  OPTIONS = --log-level=info %s\r\n'
	"$1" "typographic quotes and spaces" 'OPTIONS=\xe2\x80\x9c--log-level=info\xc2\xa0%s\xe2\x80\x9d\n'
	"$1" "export, and a comment after it" 'export OPTIONS="%s" # not --pin-dir=/old\n'
	"$1" "a continued line" 'OPTIONS="--pin-dir=/old"\r\nOPTIONS="--log-level=info \\\r\n  %s"\r\n'
	"$1" "UTF-16" 'OPTIONS=%s\r\n' UTF-16
}
