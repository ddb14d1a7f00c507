package proxy

import (
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// socketQuery is a netlink header and the kernel's inet_diag_req_v2. Ports and addresses are big-endian.
type socketQuery struct {
	Header                syscall.NlMsghdr
	Family, Protocol      uint8
	_                     [2]byte
	States                uint32
	LocalPort, RemotePort [2]byte
	LocalAddr, RemoteAddr [16]byte
	_                     uint32
	Cookie                uint64
}

const (
	sockDiagByFamily = 20
	// inodeOffset is where the inode stands in the answer, an inet_diag_msg behind a netlink header.
	inodeOffset = syscall.NLMSG_HDRLEN + 68
)

// farSocket returns the inode of the other end of a loopback connection, if a process still has that open.
// Reading /proc/net/tcp would do the same, at a thousand times the cost.
func farSocket(conn net.Conn) (inode uint32, open bool) {
	far, near := conn.RemoteAddr().(*net.TCPAddr), conn.LocalAddr().(*net.TCPAddr)
	query := socketQuery{Family: syscall.AF_INET, Protocol: syscall.IPPROTO_TCP, States: ^uint32(0), Cookie: ^uint64(0)}
	query.Header = syscall.NlMsghdr{Len: uint32(binary.Size(query)), Type: sockDiagByFamily, Flags: syscall.NLM_F_REQUEST}
	binary.BigEndian.PutUint16(query.LocalPort[:], uint16(far.Port))
	binary.BigEndian.PutUint16(query.RemotePort[:], uint16(near.Port))
	copy(query.LocalAddr[:], far.IP.To4())
	copy(query.RemoteAddr[:], near.IP.To4())

	kernel, err := syscall.Socket(syscall.AF_NETLINK, syscall.SOCK_DGRAM|syscall.SOCK_CLOEXEC, syscall.NETLINK_INET_DIAG)
	if err != nil {
		return 0, false
	}
	socket := os.NewFile(uintptr(kernel), "netlink")
	defer socket.Close()
	if binary.Write(socket, binary.NativeEndian, query) != nil {
		return 0, false
	}
	answer := make([]byte, 4096)
	if size, _ := socket.Read(answer); size < inodeOffset+4 || binary.NativeEndian.Uint16(answer[4:]) != sockDiagByFamily {
		return 0, false
	}
	inode = binary.NativeEndian.Uint32(answer[inodeOffset:])
	return inode, inode != 0
}

// sockets returns the inodes of those that a process has open.
func sockets(pid int) (inodes []uint32) {
	dir := fmt.Sprintf("/proc/%d/fd/", pid)
	descriptors, _ := os.ReadDir(dir) // A process that has gone has none.
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(dir + descriptor.Name())
		if number, isSocket := strings.CutPrefix(target, "socket:["); isSocket {
			inode, _ := strconv.ParseUint(strings.TrimSuffix(number, "]"), 10, 32)
			inodes = append(inodes, uint32(inode))
		}
	}
	return inodes
}
