package placefile

import "github.com/muster/muster/internal/spec/yamlfile"

// A Budget bounds what a short file can make of itself by giving one large description to many bundles.
type Budget struct{ spent int }

// Spend counts so many bundles, which is at most 65,536, before they are made.
func (b *Budget) Spend(bundles int, resources map[string]float64, selector map[string]string) error {
	const most, perEntry = 32 << 20, 16
	for name := range resources {
		b.spent += bundles * (perEntry + len(name))
	}
	for key, form := range selector {
		b.spent += bundles * (perEntry + len(key) + len(form))
	}
	if b.spent > most {
		return yamlfile.Invalidf("written out for each bundle, the resources and label selectors go past the limit of %d MiB", most>>20)
	}
	return nil
}
