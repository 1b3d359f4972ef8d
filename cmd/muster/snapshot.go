package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/client"
	"github.com/muster/muster/cmd/internal/cli"
	"github.com/muster/muster/internal/backup"
	"github.com/muster/muster/internal/head"
)

const saveHelp = `Write the ledger, and the shipped files that are in use, to FILE.

The file appears whole or not at all. It holds no token, so keep a copy of that too.
With --data-dir it is made from the folder of a stopped head, as when most heads are lost.`

const restoreHelp = `Make the data folder of a lone head from FILE. A folder that has a ledger is refused.

Stop every old head first. Then start a head on the folder, with the cluster's token. Workers that
the snapshot knows run on. Those of groups and jobs that were made after it are STOPPED.

To rehearse beside a cluster that runs, start that head with ANOTHER token.`

func (a *app) snapshotCommand() *cobra.Command {
	var dir string
	save := &cobra.Command{Use: "save FILE", Short: "Save the cluster's ledger", Long: saveHelp, Args: cli.Args("FILE")}
	save.Flags().StringVar(&dir, "data-dir", "", "`DIR` of a stopped head, to read in place of the cluster")
	save.RunE = func(command *cobra.Command, args []string) error {
		if dir != "" {
			manifest, err := backup.Keep(args[0], func(file io.Writer) error {
				count := a.startCount("saving the snapshot", 0)
				defer count.Done()
				return head.Salvage(dir, io.MultiWriter(file, count))
			})
			return a.printSnapshot(client.SnapshotInfo(manifest.Summary()), err)
		}
		return a.connect(command.Context(), func(c *client.Client) error { return a.printSnapshot(c.SaveSnapshot(command.Context(), args[0])) })
	}

	restore := &cobra.Command{Use: "restore FILE --data-dir DIR", Short: "Make a head's data folder from a snapshot", Long: restoreHelp, Args: cli.Args("FILE")}
	restore.Flags().StringVar(&dir, "data-dir", "", "`DIR` to make (required)")
	restore.RunE = func(_ *cobra.Command, args []string) error {
		if dir == "" {
			return cli.BadInputf("--data-dir is required: name a new folder for the restored head")
		}
		err := a.withSnapshot(args[0], func(file io.ReadSeeker) (backup.Manifest, error) { return head.Restore(dir, file) })
		if err == nil {
			a.notice(fmt.Sprintf("stop every old head, and then run `muster-head --data-dir %s`, with a --listen address that the nodes reach; it will stop the workers of groups made after the snapshot", dir))
		}
		return err
	}

	show := &cobra.Command{
		Use: "show FILE", Short: "Check a snapshot file, and say what it holds", Args: cli.Args("FILE"),
		RunE: func(_ *cobra.Command, args []string) error {
			return a.withSnapshot(args[0], func(file io.ReadSeeker) (backup.Manifest, error) {
				manifest, _, err := backup.Read(file, nil)
				return manifest, err
			})
		},
	}
	command := &cobra.Command{Use: "snapshot", Short: "Save the ledger, or bring back a lost head from it"}
	command.AddCommand(a.withJSON(save), a.withJSON(show), a.withJSON(restore))
	return command
}

// withSnapshot passes a snapshot file to use, and prints what that found in it.
func (a *app) withSnapshot(path string, use func(io.ReadSeeker) (backup.Manifest, error)) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return cli.BadInputf("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return cli.Exit(cli.BadInput, err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	source := snapshotFile{file, a.startCount("checking the snapshot", info.Size())}
	manifest, err := use(source)
	source.count.Done()
	if errors.Is(err, backup.ErrUnreadable) {
		return cli.BadInputf("%s is %w", path, err)
	}
	return a.printSnapshot(client.SnapshotInfo(manifest.Summary()), err)
}

// snapshotFile shows how far it has been read. A restore reads it twice: to check it, and then to store it.
type snapshotFile struct {
	file  *os.File
	count *counter
}

func (f snapshotFile) Read(data []byte) (int, error) { return io.TeeReader(f.file, f.count).Read(data) }

func (f snapshotFile) Seek(offset int64, whence int) (at int64, err error) {
	f.count.Say("restoring the snapshot")
	f.count.bytes, err = f.file.Seek(offset, whence)
	return f.count.bytes, err
}

// printSnapshot prints info, unless there is an error to return.
func (a *app) printSnapshot(info client.SnapshotInfo, err error) error {
	if err != nil {
		return err
	}
	if info.MissingFiles > 0 {
		a.notice(fmt.Sprintf("the snapshot lacks %d shipped files that are in use; after a restore, their workers start only on nodes that have them cached", info.MissingFiles))
	}
	return a.print(info, func(t *table) {
		t.field("cluster", info.Cluster)
		t.field("saved", info.Saved.Local().Format(time.DateTime))
		t.field("term", info.Term)
		t.field("index", info.Index)
		t.field("groups and jobs", info.Groups)
		t.field("shipped files", info.Files)
	})
}
