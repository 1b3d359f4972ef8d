# The records of what must keep working. See CONTRIBUTING.md.

GRIFFE := $(TOOLS)/griffe
API = "$(TOOLS)/api" -buf "$(TOOLS)/buf" -python "$(GRIFFE)/bin/python"

.PHONY: api lint-api api-tools

api: api-tools
	$(API) -write $(if $(filter 1,$(RECORD_BREAKS)),-force)

lint-api: api-tools
	PATH="$(GRIFFE)/bin:$(TOOLS):$$PATH" go -C test/api test -vet=off .
	$(API)

api-tools: buf $(GRIFFE)/installed
	go -C test/api build -o "$(TOOLS)/api" .

$(GRIFFE)/installed: test/api.mk
	test/get/venv "$(@D)"
	test/get/pip "$(@D)" griffe==2.5.0
	touch "$@"
