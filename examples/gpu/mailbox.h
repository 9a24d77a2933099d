/* Firmware commands, and the few of their fields that this example needs. A mailbox is
 * big-endian, and its fields ignore byte boundaries. Linux's mlx5_ifc.h has them all. */
#ifndef MAILBOX_H
#define MAILBOX_H

#include <stdint.h>

/* A field is an offset and a width, in bits. Bit 0 is the top bit of byte 0. */
struct field {
	unsigned offset, width;
};

struct mailbox {
	uint8_t bytes[272];
};

enum opcode { CREATE_CQ = 0x400, CREATE_QP = 0x500, RST2INIT_QP = 0x502, INIT2RTR_QP, RTR2RTS_QP };

/* Where the contexts start: that of a CQ, that of a QP, and within that the path to its peer. */
enum { CQC = 0x80, QPC = 0xc0, PATH = QPC + 0xc0 };

static const struct field
	OPCODE = {0, 16}, STATUS = {0, 8}, SYNDROME = {0x20, 32}, NUMBER = {0x48, 24},

	CQ_COLLAPSED = {CQC + 0xb, 1}, CQ_IGNORE_OVERRUN = {CQC + 0xe, 1}, CQ_DBR_UMEM = {CQC + 0x20, 32},
	CQ_LOG_SIZE = {CQC + 0x63, 5}, CQ_UAR = {CQC + 0x68, 24}, CQ_EQN = {CQC + 0xb8, 8},
	CQ_DBR_OFFSET = {CQC + 0x1c0, 64}, CQ_UMEM_OFFSET = {0x280, 64}, CQ_UMEM = {0x2c0, 32},

	QP_PM_STATE = {QPC + 0x13, 2}, QP_PD = {QPC + 0x28, 24}, QP_MTU = {QPC + 0x40, 3},
	QP_LOG_MSG_MAX = {QPC + 0x43, 5}, QP_LOG_SQ_SIZE = {QPC + 0x51, 4}, QP_UAR = {QPC + 0x68, 24},
	QP_REMOTE_QPN = {QPC + 0xa8, 24}, QP_LOG_SRA_MAX = {QPC + 0x388, 3}, QP_RETRY_COUNT = {QPC + 0x38d, 3},
	QP_RNR_RETRY = {QPC + 0x390, 3}, QP_SEND_CQN = {QPC + 0x3e8, 24}, QP_LOG_RRA_MAX = {QPC + 0x488, 3},
	QP_ATOMIC_MODE = {QPC + 0x48c, 4}, QP_REMOTE_READ = {QPC + 0x490, 1}, QP_REMOTE_WRITE = {QPC + 0x491, 1},
	QP_REMOTE_ATOMIC = {QPC + 0x492, 1}, QP_RECV_CQN = {QPC + 0x4e8, 24}, QP_DBR_OFFSET = {QPC + 0x500, 64},
	QP_RQ_TYPE = {QPC + 0x565, 3}, QP_DBR_UMEM = {QPC + 0x720, 32}, QP_UMEM = {0x840, 32},

	PATH_ACK_TIMEOUT = {PATH + 0x40, 5}, PATH_GID_INDEX = {PATH + 0x48, 8}, PATH_HOP_LIMIT = {PATH + 0x58, 8},
	PATH_GID = {PATH + 0x80, 128}, PATH_UDP_SPORT = {PATH + 0x110, 16}, PATH_PORT = {PATH + 0x128, 8},
	PATH_MAC = {PATH + 0x130, 48};

/* set stores a value of up to 64 bits. */
static inline void set(struct mailbox *m, struct field f, uint64_t value)
{
	for (unsigned bit = f.offset + f.width; bit-- > f.offset; value >>= 1) {
		uint8_t mask = 0x80 >> bit % 8;
		m->bytes[bit / 8] = value & 1 ? m->bytes[bit / 8] | mask : m->bytes[bit / 8] & ~mask;
	}
}

static inline uint64_t get(const struct mailbox *m, struct field f)
{
	uint64_t value = 0;
	for (unsigned bit = f.offset; bit < f.offset + f.width; bit++)
		value = value << 1 | (m->bytes[bit / 8] >> (7 - bit % 8) & 1);
	return value;
}

/* at returns where a wider field, such as an address, starts. */
static inline uint8_t *at(struct mailbox *m, struct field f) { return m->bytes + f.offset / 8; }

static inline struct mailbox command(int opcode, uint32_t number)
{
	struct mailbox m = {0};
	set(&m, OPCODE, opcode);
	set(&m, NUMBER, number);
	return m;
}

#endif
