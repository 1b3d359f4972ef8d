# Installing and deploying. See docs/install.md and deploy/README.md.

KUBERNETES_VALIDATE := $(TOOLS)/kubernetes-validate
SHELL_SCRIPTS := deploy/install deploy/archive deploy/slurm/muster.sbatch test/install/packages test/deploy/srun

.PHONY: test-install test-deploy reference

# They have a network of their own, since they use the default ports.
test-install: fault-packages
	test/install/packages git:git zsh:zsh fish:fish objdump:binutils /usr/share/bash-completion/bash_completion:bash-completion
	go mod download
	go test $(TAGS),install -vet=off -count=1 -parallel 1 -timeout 20m -exec "$(CURDIR)/test/faults/isolated" -run '^TestInstall' ./cmd/internal/e2e

reference:
	go test $(TAGS) -vet=off -count=1 -run '^TestTheReference' ./cmd/internal/e2e -rewrite

test-deploy: fault-packages $(KUBERNETES_VALIDATE)/installed
	test/install/packages shellcheck:shellcheck systemd-analyze:systemd
	shellcheck $(SHELL_SCRIPTS)
	"$(KUBERNETES_VALIDATE)/bin/kubernetes-validate" --strict deploy/kubernetes/*.yaml
	go -C test/deploy/dockerfile vet .
	go -C test/deploy/dockerfile build -o "$(TOOLS)/dockerfile" .
	go mod download
	DOCKERFILE_CHECK="$(TOOLS)/dockerfile" go test $(TAGS),deploy -vet=off -count=1 -exec "$(CURDIR)/test/faults/isolated" -run '^TestDeploy' ./cmd/internal/e2e

$(KUBERNETES_VALIDATE)/installed:
	python3 -c 'import ensurepip' 2>/dev/null || test/install/packages /usr/share/doc/python3-venv:python3-venv
	python3 -m venv --clear "$(@D)"
	"$(@D)/bin/pip" install --quiet kubernetes-validate==1.37.0
	touch "$@"
