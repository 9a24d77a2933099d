package check

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"os"
	"path"
	"regexp"
	"runtime"
	"slices"

	"github.com/rxed/rxed/internal/nic/mem"
)

// A finding is easier to place with the name of the function that made the QP or the region.
// To unwind a stack takes the thread's registers, which rxed does not have. But a verb's
// arguments lie on the stack, and the return addresses of its callers above them. Words that
// earlier calls left lie there too, so one counts only if the instruction before it calls a
// verb that creates. That is read for x86-64 alone.

// stackDepth covers the frames of libmlx5, libibverbs and librdmacm.
const stackDepth = 16 << 10

var (
	createVerbs = regexp.MustCompile(`^(ibv_(re)?reg_mr|ibv_create_qp|mlx5dv_create_qp|rdma_create_(qp|ep))`)
	rdmaCore    = regexp.MustCompile(`^lib(ibverbs|mlx5|rdmacm)\b`)
)

// A program is what has been learned of a process's code.
type program struct {
	memory  *mem.Process
	code    []mapping
	misses  int // how many verbs had no caller in code
	files   map[string]*binaryFile
	callers map[uint64]string // by return address; "" for one that follows no such call
}

// A binaryFile is what matters of an executable or a library.
type binaryFile struct {
	base      uint64 // the address in the file of its first byte
	functions []elf.Symbol
	verbSlots map[uint64]bool // the entries of its global offset table that hold createVerbs
}

// creator returns the function that has called the running verb, or "".
func (c *Checker) creator(p *process) string {
	memory, g := c.caller.Mem, &p.program
	if memory == nil || runtime.GOARCH != "amd64" {
		return ""
	}
	if g.memory != memory { // it is new, or has called exec
		*g = program{memory: memory, files: map[string]*binaryFile{}}
	}
	stack := readStack(memory, c.caller.Command)
	name := g.callerIn(stack)
	// Libraries are loaded late. To look for new ones is slow, so it is done ever less often.
	if name == "" {
		g.misses++
		if g.misses&(g.misses-1) == 0 {
			g.readCode()
			name = g.callerIn(stack)
		}
	}
	return name
}

// readStack returns the words from addr up, as far as there are any.
func readStack(memory *mem.Process, addr uint64) []byte {
	page := uint64(os.Getpagesize())
	addr -= addr % 8
	for n := stackDepth - addr%page; n > 0 && n <= stackDepth; n -= page {
		stack := make([]byte, n)
		if memory.CopyIn(addr, stack) == nil {
			return stack
		}
	}
	return nil
}

func (g *program) readCode() {
	g.callers = map[uint64]string{}
	g.code = nil
	origins := map[string]uint64{}
	for _, m := range readMappings(g.memory) {
		if _, seen := origins[m.file]; !seen {
			origins[m.file] = m.origin
		}
		if m.executable && path.IsAbs(m.name) && !rdmaCore.MatchString(path.Base(m.name)) {
			m.origin = origins[m.file] // a linker may leave gaps between the segments
			g.code = append(g.code, m)
		}
	}
}

func (g *program) callerIn(stack []byte) string {
	for word := range slices.Chunk(stack, 8) {
		addr := binary.NativeEndian.Uint64(word)
		i, _ := slices.BinarySearchFunc(g.code, addr, func(m mapping, addr uint64) int {
			return cmp.Compare(m.end, addr)
		})
		if i == len(g.code) || addr < g.code[i].start {
			continue
		}
		if _, known := g.callers[addr]; !known {
			g.callers[addr] = g.callerAt(&g.code[i], addr)
		}
		if name := g.callers[addr]; name != "" {
			return name
		}
	}
	return ""
}

// callerAt names the function around a return address, if that follows a call of a verb.
func (g *program) callerAt(m *mapping, addr uint64) string {
	slot, ok := g.slotCalledBefore(addr)
	if !ok {
		return ""
	}
	if g.files[m.file] == nil {
		g.files[m.file] = readBinary(procPath(g.memory, "root"+m.name))
	}
	f := g.files[m.file]
	if !f.verbSlots[slot-m.origin+f.base] {
		return ""
	}
	addr = addr - m.origin + f.base
	for _, s := range f.functions {
		if s.Value < addr && addr <= s.Value+s.Size {
			return s.Name
		}
	}
	return fmt.Sprintf("%s+%#x", path.Base(m.name), addr) // for addr2line
}

// slotCalledBefore returns the entry of the global offset table through which the
// instruction before addr calls a library: directly, or by a stub that jumps through it.
func (g *program) slotCalledBefore(addr uint64) (slot uint64, ok bool) {
	const callRelative, offsetSize = 0xe8, 4
	callThroughSlot, jumpThroughSlot := []byte{0xff, 0x15}, []byte{0xff, 0x25}
	relative := func(next uint64, offset []byte) uint64 {
		return next + uint64(int32(binary.LittleEndian.Uint32(offset)))
	}
	var call [6]byte
	var stub [11]byte // with room for endbr64 and a bnd prefix
	if g.memory.CopyIn(addr-uint64(len(call)), call[:]) != nil {
		return 0, false
	}
	target := relative(addr, call[2:])
	if bytes.HasPrefix(call[:], callThroughSlot) {
		return target, true
	}
	if call[1] != callRelative || g.memory.CopyIn(target, stub[:]) != nil {
		return 0, false
	}
	_, offset, _ := bytes.Cut(stub[:], jumpThroughSlot)
	if len(offset) < offsetSize {
		return 0, false
	}
	return relative(target+uint64(len(stub)-len(offset)+offsetSize), offset), true
}

// readBinary returns an empty file for one that cannot be read, or that calls no verb.
func readBinary(name string) *binaryFile {
	f := &binaryFile{verbSlots: map[uint64]bool{}}
	file, err := elf.Open(name)
	if err != nil {
		return f
	}
	defer file.Close()
	if i := slices.IndexFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_LOAD }); i >= 0 {
		f.base = file.Progs[i].Vaddr - file.Progs[i].Off
	}
	dynamic, _ := file.DynamicSymbols()
	if !slices.ContainsFunc(dynamic, func(s elf.Symbol) bool { return createVerbs.MatchString(s.Name) }) {
		return f
	}
	for _, section := range file.Sections {
		if section.Type != elf.SHT_RELA { //nolint:misspell // relocations with addends
			continue
		}
		data, _ := section.Data()
		relocations := make([]elf.Rela64, len(data)/binary.Size(elf.Rela64{}))
		_, _ = binary.Decode(data, file.ByteOrder, relocations) // the sizes agree
		for _, r := range relocations {
			// DynamicSymbols leaves out the symbol with index 0.
			i := int(elf.R_SYM64(r.Info)) - 1
			if i >= 0 && i < len(dynamic) && createVerbs.MatchString(dynamic[i].Name) {
				f.verbSlots[r.Off] = true
			}
		}
	}
	static, _ := file.Symbols() // a stripped file has none
	f.functions = slices.DeleteFunc(append(static, dynamic...), func(s elf.Symbol) bool {
		return elf.ST_TYPE(s.Info) != elf.STT_FUNC
	})
	return f
}
