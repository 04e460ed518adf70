# Builds the examples. It needs clang, a C compiler and libbpf's headers. OUT=DIRECTORY puts the results elsewhere.

OUT ?= .
CLANG ?= clang
ARCH := $(shell uname -m)
FLAGS := -O2 -g -Wall -Werror
# The header is beside this folder in a checkout, and in the prefix's include folder once installed.
BPF_FLAGS := -target bpf $(FLAGS) -I.. -idirafter ../../../../include -idirafter /usr/include/$(ARCH)-linux-gnu \
	-D__TARGET_ARCH_$(subst aarch64,arm64,$(subst x86_64,x86,$(ARCH)))
RESULTS := $(addprefix $(OUT)/,run schedule $(patsubst %.c,%.o,$(wildcard *.bpf.c)))

.PHONY: all clean
all: $(RESULTS)

clean:
	rm -f $(RESULTS)

$(OUT)/%.bpf.o: %.bpf.c $(wildcard *.h ../*.h) | $(OUT)
	$(CLANG) $(BPF_FLAGS) -c $< -o $@

$(OUT)/run $(OUT)/schedule: $(OUT)/%: %.c report.h | $(OUT)
	$(CC) $(FLAGS) $< -lbpf -o $@

$(OUT):
	mkdir -p $@
