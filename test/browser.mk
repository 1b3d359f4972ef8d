# The dashboard, in Chromium. See docs/dashboard.md.

WEB_TOOLS := $(TOOLS)/web
WEB_PACKAGES := typescript@7.1.2 @biomejs/biome@2.6.12 playwright-core@1.66.1 @types/node@20
NODE_DEBS := node:nodejs npm:npm
BROWSER_DEBS := chromium:chromium,fonts-inter
BROWSER_BIN := $(CURDIR)/bin/browser
# Chromium calls home, so it gets no network but loopback.
IN_ISOLATION := BIN="$(BROWSER_BIN)" DOUBLES="$(CURDIR)/.tools/doubles" test/isolated node
BROWSER_TESTS ?= cluster login scale

.PHONY: test-browser lint-web dashboard-picture web-tools browser-tools node

# SCREENSHOTS=DIR keeps pictures of the page, in light and dark.
test-browser: export SCREENSHOTS := $(SCREENSHOTS)
test-browser: lint-web browser-tools .tools/doubles/libnvidia-ml.so.1
	$(IN_ISOLATION) --test --test-reporter spec --test-concurrency 2 $(BROWSER_TESTS:%=test/browser/%.test.js)

lint-web: web-tools
	"$(WEB_TOOLS)/node_modules/.bin/tsc" -p test/browser
	"$(WEB_TOOLS)/node_modules/.bin/biome" check --error-on-warnings

dashboard-picture: web-tools browser-tools
	$(IN_ISOLATION) test/browser/picture.js docs/dashboard.png

web-tools: $(WEB_TOOLS)/installed
	ln -sfn "$(WEB_TOOLS)/node_modules" test/browser/node_modules

browser-tools: fault-packages node
	test/get/debian install $(BROWSER_DEBS)
	go build $(TAGS) -o "$(BROWSER_BIN)/" ./cmd/head ./cmd/node ./cmd/muster ./test/browser/actor ./test/browser/fleet ./test/browser/reducer

$(WEB_TOOLS)/installed: test/browser.mk | node
	npm install --prefix "$(@D)" --no-audit --no-fund --ignore-scripts --save-exact $(WEB_PACKAGES)
	touch "$@"

node:
	test/get/debian install $(NODE_DEBS)
	@node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)' || \
		{ echo "the dashboard's checks need Node.js 20 or later, and this is $$(node --version): put a newer one on PATH" >&2; exit 1; }
