/*
 * A program made of CASE(name) { ... } blocks. With no argument it lists them,
 * and with one it runs that case.
 */
#pragma once
#include "verbs.h"

static struct {
	const char *name;
	void (*run)(void);
} cases[128];
static int case_count;

#define CASE(title) \
	static void case_##title(void); \
	__attribute__((constructor)) static void add_##title(void) \
	{ \
		CHECK(case_count < COUNT(cases)); \
		cases[case_count++] = (typeof(*cases)){ #title, case_##title }; \
	} \
	static void case_##title(void)

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	for (int i = 0; i < case_count; i++) {
		if (argc == 1) {
			puts(cases[i].name);
		} else if (!strcmp(argv[1], cases[i].name)) {
			cases[i].run();
			return 0;
		}
	}
	if (argc > 1)
		FAIL("no case %s", argv[1]);
}
