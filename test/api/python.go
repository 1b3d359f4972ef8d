package main

func pythonRecord(python string) record {
	const script = "test/api/stubs.py"
	describe := func() ([]byte, error) { return output(python, "-I", script, "describe", "python") }
	return record{"api/python.txt", describe, func(recorded, present []byte) ([]string, error) {
		return inFolders(recorded, present, func(recorded, present string) ([]byte, error) {
			return output(python, "-I", script, "compare", recorded, present)
		})
	}}
}
