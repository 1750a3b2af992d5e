package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// An Address holds the two arguments of net.Listen.
type Address struct{ Network, Address string }

// String returns the address as it is written in a setting.
func (a Address) String() string {
	switch a.Network {
	case "":
		return "off"
	case "unix":
		return "unix:" + a.Address
	default:
		return a.Address
	}
}

// Off reports whether the listener is turned off.
func (a Address) Off() bool { return a == Address{} }

// Local returns the address at which a process on this machine reaches the listener.
func (a Address) Local() Address {
	host, port, err := net.SplitHostPort(a.Address)
	if a.Network == "tcp" && err == nil && (host == "" || net.ParseIP(host).IsUnspecified()) {
		a.Address = net.JoinHostPort("127.0.0.1", port)
	}
	return a
}

func (a Address) private() bool {
	host, _, _ := net.SplitHostPort(a.Address)
	return a.Network == "unix" || host == "localhost" || net.ParseIP(host).IsLoopback()
}

var hostName = regexp.MustCompile(`^[a-z0-9_][a-z0-9_.-]*$`)

// splitAddress returns the host, which may be empty, and the port in canonical form.
func splitAddress(text string) (host, port string, ok bool) {
	host, port, err := net.SplitHostPort(strings.ToLower(text))
	number, portErr := strconv.ParseUint(port, 10, 16)
	_, ipErr := netip.ParseAddr(host)
	ok = err == nil && portErr == nil && (host == "" || ipErr == nil || hostName.MatchString(host))
	return host, strconv.FormatUint(number, 10), ok
}

func parseListen(text string) (Address, error) {
	if scheme, path, _ := strings.Cut(text, ":"); strings.EqualFold(scheme, "unix") && path != "" {
		return Address{"unix", strings.TrimPrefix(path, "//")}, nil
	}
	host, port, ok := splitAddress(text)
	if !ok {
		return Address{}, errors.New("must be HOST:PORT, such as 127.0.0.1:7080, or unix:PATH")
	}
	return Address{"tcp", net.JoinHostPort(host, port)}, nil
}

func parseOptionalListen(text string) (Address, error) {
	if strings.EqualFold(text, "off") {
		return Address{}, nil
	}
	address, err := parseListen(text)
	if err != nil {
		return Address{}, fmt.Errorf("%w, or off", err)
	}
	return address, nil
}

func parseServer(text string) (string, bool) {
	host, port, ok := splitAddress(text)
	return net.JoinHostPort(host, port), ok && host != "" && port != "0"
}

func splitList(text string) []string {
	var items []string
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == ';' || r == '\n' }) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func parseNameServers(text string) ([]string, error) {
	var servers []string
	for _, item := range splitList(text) {
		item = strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(item), "http://"), "/")
		server, ok := parseServer(item)
		if !ok {
			server, ok = parseServer(item + ":9876")
		}
		if !ok {
			return nil, errors.New("must be HOST or HOST:PORT, several separated by , or ;")
		}
		if !slices.Contains(servers, server) {
			servers = append(servers, server)
		}
	}
	return servers, nil
}

func parseBrokerAddresses(text string) (map[string]string, error) {
	addresses := map[string]string{}
	for _, item := range splitList(text) {
		// The advertised address is kept as written, because this setting is also used to replace a malformed one.
		advertised, replacement, _ := strings.Cut(item, "=")
		advertised = strings.TrimSpace(advertised)
		reachable, ok := parseServer(strings.TrimSpace(replacement))
		if advertised == "" || !ok {
			return nil, errors.New("must be OLD=NEW with ports, such as 172.17.0.3:10911=127.0.0.1:10911")
		}
		if earlier, seen := addresses[advertised]; seen && earlier != reachable {
			return nil, fmt.Errorf("must map %q to one address only", advertised)
		}
		addresses[advertised] = reachable
	}
	return addresses, nil
}

// httpURL's error does not quote the URL, which may hold a password.
func httpURL(example string) func(string) (*url.URL, error) {
	return func(text string) (*url.URL, error) {
		parsed, err := url.Parse(text)
		if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "" {
			return nil, errors.New("must be a URL with http:// or https://, such as " + example)
		}
		return parsed, nil
	}
}
