package kvcache

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxRankTable = 8 << 20

// A RankDevice is one device of a rank table.
type RankDevice struct {
	// Server is the server_id of the device's machine.
	Server string
	// Device is its device_id, for [Config.GPU].
	Device int
	// IP is its device_ip, for [Config.Listen] and for [transport.Address.Via].
	IP string
}

// HostPort joins the device's IP address and a port, with brackets for IPv6.
func (d RankDevice) HostPort(port int) string { return net.JoinHostPort(d.IP, strconv.Itoa(port)) }

type rankTable struct {
	Status      *string         `json:"status"`
	ServerCount json.RawMessage `json:"server_count"`
	Servers     []rankServer    `json:"server_list"`
}

type rankServer struct {
	ID      json.RawMessage `json:"server_id"`
	Devices []struct {
		ID json.RawMessage `json:"device_id"`
		IP string          `json:"device_ip"`
	} `json:"device"`
}

// ParseRankTable reads LLM-DataDist's JSON rank table, and returns its devices in
// order: at least one, and in a local_comm_res just the engine's own. Numbers may be
// quoted, and fields that Muster has no use for are passed over.
func ParseRankTable(text []byte) ([]RankDevice, error) {
	table, err := decodeRankTable(text)
	var devices []RankDevice
	if err == nil {
		devices, err = table.devices()
	}
	if err != nil {
		return nil, fmt.Errorf("bad rank table: %w", err)
	}
	return devices, nil
}

func decodeRankTable(text []byte) (table rankTable, err error) {
	if len(text) > maxRankTable {
		return table, fmt.Errorf("%d bytes exceed the limit of %d MiB", len(text), maxRankTable>>20)
	}
	if text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text); err != nil {
		return table, err
	}
	err = json.Unmarshal(text, &table)
	line := func(offset int64) int { return 1 + bytes.Count(text[:min(offset, int64(len(text)))], []byte("\n")) }
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = fmt.Errorf("line %d is not JSON: %w", line(syntax.Offset), err)
	} else if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("line %d: %s cannot be a JSON %s", line(wrong.Offset), cmp.Or(wrong.Field, "the table"), wrong.Value)
	}
	return table, err
}

func (t rankTable) devices() (devices []RankDevice, err error) {
	if t.Status != nil && *t.Status != "completed" {
		return nil, fmt.Errorf(`its status is %.32q; read it again once that is "completed"`, *t.Status)
	}
	if t.ServerCount != nil {
		if count, err := wholeNumber("server_count", t.ServerCount); err != nil {
			return nil, err
		} else if count != len(t.Servers) {
			return nil, fmt.Errorf("server_count is %d, but server_list has %d", count, len(t.Servers))
		}
	}
	type identity struct {
		server string
		device int
	}
	seen := map[identity]bool{}
	for i, server := range t.Servers {
		for j, entry := range server.Devices {
			d := RankDevice{Server: scalar(server.ID), IP: strings.TrimSpace(entry.IP)}
			d.Device, err = wholeNumber("device_id", entry.ID)
			switch ip, malformed := netip.ParseAddr(d.IP); {
			case err != nil:
			case malformed != nil || ip.IsUnspecified():
				err = fmt.Errorf("device_ip is %.64q; want the device's IP address, with no port", entry.IP)
			case seen[identity{d.Server, d.Device}]:
				err = fmt.Errorf("device %d of server %.64q is listed twice", d.Device, d.Server)
			}
			if err != nil {
				return nil, fmt.Errorf("server_list[%d].device[%d]: %w", i, j, err)
			}
			seen[identity{d.Server, d.Device}], devices = true, append(devices, d)
		}
	}
	if len(devices) == 0 {
		return nil, errors.New("it has no device: want a server_list whose entries have a device list")
	}
	return devices, nil
}

// scalar returns the text of a value, whether or not that is quoted.
func scalar(value json.RawMessage) (text string) {
	if json.Unmarshal(value, &text) != nil {
		text = string(value)
	}
	return strings.TrimSpace(text)
}

func wholeNumber(field string, value json.RawMessage) (int, error) {
	n, err := strconv.ParseUint(scalar(value), 10, 31)
	if err != nil {
		return 0, fmt.Errorf(`%s is %.32s; want a whole number, such as "0"`, field, cmp.Or(string(value), "missing"))
	}
	return int(n), nil
}
