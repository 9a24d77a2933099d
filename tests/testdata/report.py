"""Runs rdma-core's run_tests.py, from beside it, and prints each test's outcome as JSON."""
import json
import os
import random
import runpy
import sys
import unittest

outcomes = {}


def record(test, outcome, detail=''):
    outcomes[test.id().removeprefix('tests.')] = {'outcome': outcome, 'detail': detail}


class Result(unittest.TextTestResult):
    def startTest(self, test):
        # A few of the suite's own choices, such as 4 bytes of device memory, break it.
        random.seed(os.environ['PYVERBS_SEED'] + test.id())
        super().startTest(test)

    def addSuccess(self, test):
        super().addSuccess(test)
        record(test, 'ok')

    def stopTestRun(self):
        for outcome, tests in ('skip', self.skipped), ('FAIL', self.failures), ('ERROR', self.errors):
            for test, detail in tests:
                record(test, outcome, detail)


# Whatever the tests print goes to stderr, with the progress.
report = os.fdopen(os.dup(1), 'w')
os.dup2(2, 1)
unittest.TextTestRunner.resultclass = Result
sys.argv.append('--verbose')
try:
    runpy.run_path(os.path.join(os.path.dirname(__file__), 'run_tests.py'), run_name='__main__')
except SystemExit:
    json.dump(outcomes, report)
    report.close()
