package ifc

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The layouts follow Linux 6.1. By 6.12 these had moved into structures of their own, or had grown.
var (
	movedLater = []string{
		"general_obj_in_cmd_hdr.log_obj_range", "odp_cap.rc_odp_caps", "odp_cap.uc_odp_caps", "odp_cap.ud_odp_caps",
		"odp_cap.xrc_odp_caps", "odp_cap.dc_odp_caps",
	}
	widenedLater = []string{"mkc.log_page_size", "query_qp_out"}
)

const prelude = `
#include <stddef.h>
typedef unsigned char u8; typedef unsigned short u16, __be16; typedef unsigned u32, __be32;
typedef unsigned long long u64, __be64;
#define __packed __attribute__((packed))
#define BIT(n) (1ul << (n))
#define BIT_ULL(n) (1ull << (n))
#define DECLARE_FLEX_ARRAY(type, name) type name[0]
#define START(s, m) offsetof(struct s, m)
#define WIDTH(s, m) sizeof(((struct s *)0)->m)
#include "mlx5_ifc.h"
`

var (
	// The other headers need all of the kernel's, so the test takes only these declarations from them.
	deviceStructs = regexp.MustCompile(`(?ms)^(struct|union) ` +
		`(mlx5_eqe\w*|ev_data|health_buffer|mlx5_init_seg|mlx5_cmd_layout|mlx5_cmd_prot_block) \{.*?^\}[^;]*;`)
	enums     = regexp.MustCompile(`(?ms)^enum [^{;()]*\{.*?^\};`)
	namedLine = regexp.MustCompile(`(?m)= ([^/\n]+?) +// (MLX5_\w+)$`)
)

// members returns the fields of a layout, and where each comes from if not from Linux's mlx5_ifc.h.
func members(layout any) (s Struct, from string, fields []Field, sources []string) {
	v := reflect.ValueOf(layout).Elem()
	for i := 1; i < v.NumField(); i++ {
		fields = append(fields, v.Field(i).Interface().(Field))
		sources = append(sources, v.Type().Field(i).Tag.Get("from"))
	}
	return v.Field(0).Interface().(Struct), v.Type().Field(0).Tag.Get("from"), fields, sources
}

// TestAgainstHeaders turns the package into C assertions about Linux's headers, and has the C compiler judge them.
func TestAgainstHeaders(t *testing.T) {
	dirs, _ := filepath.Glob("/usr/src/linux-headers-*/include/linux/mlx5")
	require.NotEmpty(t, dirs, "Linux's headers are missing: run scripts/setup")
	for _, dir := range dirs {
		c := &assertions{t: t, dir: dir}
		c.constants()
		c.WriteString(strings.Join(deviceStructs.FindAllString(c.read("device.h"), -1), "\n"))
		for _, layout := range layouts {
			c.layout(layout)
		}
		c.objects()
		require.Greater(t, c.count, 1000)

		cc := exec.CommandContext(t.Context(), "cc", "-fsyntax-only", "-I", dir, "-xc", "-")
		cc.Stdin = strings.NewReader(prelude + c.String())
		out, err := cc.CombinedOutput()
		assert.NoError(t, err, "%s:\n%s", dir, out)
	}
}

type assertions struct {
	strings.Builder
	t     *testing.T
	dir   string
	count int
}

func (c *assertions) read(name string) string {
	text, err := os.ReadFile(filepath.Join(c.dir, name))
	require.NoError(c.t, err)
	return string(text)
}

func (c *assertions) holds(format string, args ...any) {
	fmt.Fprintf(c, "_Static_assert(%s, %[1]q);\n", fmt.Sprintf(format, args...))
	c.count++
}

func (c *assertions) constants() {
	want := map[string]string{"MLX5_CMD_DATA_BLOCK_SIZE": fmt.Sprint(CmdBlock.Data.End())}
	for op, name := range opcodeNames {
		want["MLX5_CMD_OP_"+name] = fmt.Sprint(uint16(op))
	}
	for s, name := range statusNames {
		want["MLX5_CMD_STAT_"+name] = fmt.Sprint(uint8(s))
	}
	for e, name := range eventNames {
		want["MLX5_EVENT_TYPE_"+name] = fmt.Sprint(uint8(e))
	}
	for _, file := range []string{"values.go", "event.go"} {
		source, err := os.ReadFile(file)
		require.NoError(c.t, err)
		for _, match := range namedLine.FindAllStringSubmatch(string(source), -1) {
			want[match[2]] = match[1]
		}
	}
	word := regexp.MustCompile(`\w+`)
	for _, enum := range enums.FindAllString(c.read("device.h")+c.read("qp.h")+c.read("driver.h"), -1) {
		if slices.ContainsFunc(word.FindAllString(enum, -1), func(name string) bool { return want[name] != "" }) {
			c.WriteString(enum + "\n")
		}
	}
	for name, value := range want {
		c.holds("%s == (%s)", name, value)
	}
}

func (c *assertions) layout(layout any) {
	s, from, fields, sources := members(layout)
	if from == "device.h" { // plain C, in which one member may hold several fields
		c.holds("sizeof(struct %s) == %d", s.Name, s.Size)
		for _, f := range fields {
			c.holds("START(%s, %s) <= %d && START(%[1]s, %[2]s) + WIDTH(%[1]s, %[2]s) >= %[4]d",
				s.Name, f.name, f.Offset(), f.End())
		}
	}
	if from != "" {
		return
	}
	// In mlx5_ifc.h, each byte stands for a bit.
	name := "mlx5_ifc_" + s.Name + "_bits"
	later := !strings.Contains(c.dir, "-6.1.")
	if !later || !slices.Contains(widenedLater, s.Name) {
		c.holds("sizeof(struct %s) == %d", name, s.Size*8)
	}
	for i, f := range fields {
		switch {
		case sources[i] != "" || later && slices.Contains(movedLater, f.String()):
		case later && slices.Contains(widenedLater, f.String()):
			c.holds("START(%s, %s) + WIDTH(%[1]s, %[2]s) == %[3]d", name, f.name, f.offset+f.width)
		case f.open:
			c.holds("START(%s, %s) == %d", name, f.name, f.offset)
		default:
			c.holds("START(%s, %s) == %d && WIDTH(%[1]s, %[2]s) == %[4]d", name, f.name, f.offset, f.width)
		}
	}
}

// objects checks the layouts that stand for several of the header's.
func (c *assertions) objects() {
	for _, member := range strings.Fields(`
		create_qp_out,qpn destroy_qp_in,qpn query_qp_in,qpn qp_2err_in,qpn qp_2rst_in,qpn
		create_cq_out,cqn destroy_cq_in,cqn query_cq_in,cqn create_mkey_out,mkey_index destroy_mkey_in,mkey_index
		create_dct_out,dctn drain_dct_in,dctn destroy_dct_in,dctn query_dct_in,dctn destroy_psv_in,psvn
		create_rmp_out,rmpn destroy_rmp_in,rmpn create_xrc_srq_out,xrc_srqn create_sq_out,sqn create_rq_out,rqn
		create_rqt_out,rqtn create_tir_out,tirn create_tis_out,tisn create_flow_table_out,table_id
		create_flow_group_out,group_id create_eq_out,eq_number destroy_eq_in,eq_number alloc_pd_out,pd
		dealloc_pd_in,pd alloc_uar_out,uar dealloc_uar_in,uar alloc_xrcd_out,xrcd dealloc_xrcd_in,xrcd
		alloc_transport_domain_out,transport_domain alloc_q_counter_out,counter_set_id`) {
		member = "mlx5_ifc_" + strings.Replace(member, ",", "_bits,", 1)
		c.holds("START(%s) + WIDTH(%[1]s) == %d", member, Object.Number.End()*8)
	}
	for _, f := range []Field{In.Opcode, In.UID, In.OpMod} {
		c.holds("START(mlx5_ifc_create_qp_in_bits, %s) == %d", f.name, f.offset)
	}
	for _, f := range []Field{Out.Status, Out.Syndrome} {
		c.holds("START(mlx5_ifc_create_qp_out_bits, %s) == %d", f.name, f.offset)
	}
	for _, command := range []string{"rst2init", "init2init", "init2rtr", "rtr2rts", "sqerr2rts", "sqd2rts"} {
		for _, f := range []Field{ModifyQPIn.QPN, ModifyQPIn.OptParamMask, ModifyQPIn.QPC} {
			c.holds("START(mlx5_ifc_%s_qp_in_bits, %s) == %d", command, f.name, f.offset)
		}
	}
}
