package tap

import (
	"errors"
	"fmt"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

const tunPath = "/dev/net/tun"

// openInterface attaches to a TAP interface. One that it has to create it
// also brings up.
func openInterface(name string) (fd int, ifi *net.Interface, err error) {
	req, err := unix.NewIfreq(name)
	if err != nil || name == "" {
		return -1, nil, fmt.Errorf("a name has 1 to %d bytes: %w", unix.IFNAMSIZ-1, syscall.EINVAL)
	}
	fd, err = unix.Open(tunPath, unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, nil, fmt.Errorf("open %s: %w", tunPath, err)
	}
	if err = attach(fd, req); err == nil {
		ifi, err = net.InterfaceByName(req.Name())
	}
	if err != nil {
		return -1, nil, errors.Join(err, unix.Close(fd))
	}
	return fd, ifi, nil
}

func attach(fd int, req *unix.Ifreq) error {
	_, err := net.InterfaceByName(req.Name())
	exists := err == nil

	req.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI)
	switch err := unix.IoctlIfreq(fd, unix.TUNSETIFF, req); {
	case errors.Is(err, syscall.EPERM) && exists:
		return fmt.Errorf("it belongs to another user or group: %w", err)
	case errors.Is(err, syscall.EPERM):
		return fmt.Errorf("it does not exist, and only root can create it "+
			"(ip tuntap add NAME mode tap user $USER): %w", err)
	case errors.Is(err, syscall.EBUSY):
		return fmt.Errorf("another program is attached to it: %w", err)
	case errors.Is(err, syscall.EINVAL) && exists:
		return fmt.Errorf("it is not a single-queue TAP interface: %w", err)
	case err != nil:
		return err
	case exists:
		// A virtual machine may have left it passing unsegmented, unsummed frames.
		return unix.IoctlSetInt(fd, unix.TUNSETOFFLOAD, 0)
	}
	return bringUp(req)
}

func bringUp(req *unix.Ifreq) error {
	s, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	if err = unix.IoctlIfreq(s, unix.SIOCGIFFLAGS, req); err == nil {
		req.SetUint16(req.Uint16() | unix.IFF_UP)
		err = unix.IoctlIfreq(s, unix.SIOCSIFFLAGS, req)
	}
	return errors.Join(err, unix.Close(s))
}
