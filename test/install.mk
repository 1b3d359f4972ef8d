# Installing and deploying. See docs/install.md and deploy/README.md.

KUBERNETES_VALIDATE := $(TOOLS)/kubernetes-validate
INSTALL_DEBS := git:git zsh:zsh fish:fish objdump:binutils /usr/share/bash-completion/bash_completion:bash-completion
DEPLOY_DEBS := systemd-analyze:systemd

.PHONY: test-install test-deploy dockerfile-check reference

# They have a network of their own, since they use the default ports.
test-install: fault-packages
	test/get/debian install $(INSTALL_DEBS)
	go mod download
	$(GO_TEST) $(TAGS),install -parallel 1 -timeout 20m -exec "$(CURDIR)/test/isolated" -run '^TestInstall' ./cmd/internal/e2e

reference:
	$(GO_TEST) $(TAGS) -run '^TestTheReference' ./cmd/internal/e2e -rewrite

test-deploy: fault-packages dockerfile-check $(KUBERNETES_VALIDATE)/installed
	test/get/debian install $(DEPLOY_DEBS)
	"$(KUBERNETES_VALIDATE)/bin/kubernetes-validate" --strict deploy/kubernetes/*.yaml
	go mod download
	DOCKERFILE_CHECK="$(TOOLS)/dockerfile" $(GO_TEST) $(TAGS),deploy -exec "$(CURDIR)/test/isolated" -run '^TestDeploy' ./cmd/internal/e2e

dockerfile-check:
	go -C test/deploy/dockerfile vet .
	go -C test/deploy/dockerfile build -o "$(TOOLS)/dockerfile" .

$(KUBERNETES_VALIDATE)/installed:
	test/get/venv "$(@D)"
	test/get/pip "$(@D)" kubernetes-validate==1.37.0
	touch "$@"
