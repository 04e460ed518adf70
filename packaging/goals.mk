# Installing and packaging.

.PHONY: install portable-binary packages gpu-ebpf-bridge-container

PREFIX ?= /usr/local
BINARY ?= gpu-ebpf-bridge
STALLS := $(dir $(BINARY))gpu-stalls
DEFAULTSDIR ?= $(if $(wildcard /etc/redhat-release /etc/SUSE-brand),/etc/sysconfig,/etc/default)
UNITDIR ?= $(PREFIX)/lib/systemd/system
ZSHDIR ?= $(PREFIX)/share/zsh/site-functions
DOCDIR := $(PREFIX)/share/doc/gpu-ebpf-bridge
COPY := install -D -m 644
# usage: $(call fill_in,FILES,MODE,DIRECTORY)
fill_in = for file in $(1); do \
	packaging/fill-in.sh $$file "$(PREFIX)" | install -D -m $(2) /dev/stdin "$(DESTDIR)$(3)/$${file\#\#*/}" || exit; done

# The one list of files, which every package is made from. It does not rebuild, so that it can run under sudo.
install: $(if $(wildcard $(STALLS)),,gpu-ebpf-bridge)
	install -D "$(BINARY)" "$(DESTDIR)$(PREFIX)/bin/gpu-ebpf-bridge"
	install -D "$(STALLS)" "$(DESTDIR)$(PREFIX)/bin/gpu-stalls"
	$(call fill_in,systemd/*.service systemd/*.timer,644,$(UNITDIR))
	$(call fill_in,systemd/helpers/* $(addprefix packaging/slurm/slurm-,prolog epilog health-check),755,$(PREFIX)/libexec/gpu-ebpf-bridge)
	$(call fill_in,packaging/slurm/slurm-common,644,$(PREFIX)/libexec/gpu-ebpf-bridge)
	$(call fill_in,packaging/node-problem-detector.json,644,$(PREFIX)/share/gpu-ebpf-bridge)
	$(COPY) -t "$(DESTDIR)$(PREFIX)/share/gpu-ebpf-bridge" systemd/drop-ins/*.conf
	test -e "$(DESTDIR)$(DEFAULTSDIR)/gpu-ebpf-bridge" || $(COPY) systemd/gpu-ebpf-bridge.default "$(DESTDIR)$(DEFAULTSDIR)/gpu-ebpf-bridge"
	$(COPY) -t "$(DESTDIR)$(PREFIX)/include" bpf/gpu_ebpf_bridge.h
	$(COPY) -t "$(DESTDIR)$(PREFIX)/share/man/man8" packaging/*.8
	$(COPY) packaging/completions/gpu-ebpf-bridge.bash "$(DESTDIR)$(PREFIX)/share/bash-completion/completions/gpu-ebpf-bridge"
	$(COPY) packaging/completions/gpu-stalls.bash "$(DESTDIR)$(PREFIX)/share/bash-completion/completions/gpu-stalls"
	$(COPY) -t "$(DESTDIR)$(ZSHDIR)" packaging/completions/_*
	$(COPY) -t "$(DESTDIR)$(PREFIX)/share/gpu-ebpf-bridge" packaging/monitoring/*
	$(COPY) -t "$(DESTDIR)$(DOCDIR)" README.md LICENSE-APACHE LICENSE-MIT
	$(COPY) -t "$(DESTDIR)$(DOCDIR)/docs" docs/*.md docs/*.svg
	$(COPY) -t "$(DESTDIR)$(DOCDIR)/examples" bpf/examples/*.[ch] bpf/examples/*.py bpf/examples/*.rs bpf/examples/Makefile
	$(COPY) -t "$(DESTDIR)$(DOCDIR)/examples/scenarios" bpf/examples/scenarios/*.toml

portable-binary:
	@packaging/deps.sh build portable
	packaging/portable-binary.sh

# For both architectures, this machine's first, unless PACKAGE_ARCH names one.
packages:
	@packaging/deps.sh build portable packages
	set -e; for arch in $(or $(PACKAGE_ARCH),$(ARCH) $(filter-out $(ARCH),x86_64 aarch64)); do export PACKAGE_ARCH=$$arch; \
		packaging/portable-binary.sh; packaging/deb/build.sh; packaging/rpm/build.sh; packaging/tarball.sh; done

# IMAGE=name:tag names the image, and PACKAGE_ARCH builds it for another architecture.
gpu-ebpf-bridge-container: portable-binary
	@packaging/deps.sh container
	packaging/container/build.sh
