package yamlfile

// PlainText returns the text of a file that need not be YAML, however it was saved, with bare newlines.
func PlainText(file string, data []byte) (string, error) {
	text, err := toUTF8(file, data)
	return string(text), err
}
