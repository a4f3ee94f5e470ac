#include "support/test.h"

#include "base/util.h"
#include "topology/host_file.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

/* Gives the hosts as "address*slots ...". */
static rondo_status read_text(const char *text, char result[256]) {
  int fd = memfd_create("hosts", 0);
  assert_int_equal(write(fd, text, strlen(text)), strlen(text));
  SCOPED_POOL(pool);
  struct host_file file;
  rondo_status status = host_file_read(&pool, pool_printf(&pool, "/proc/self/fd/%d", fd), &file);
  close(fd);
  for (size_t i = 0, length = 0; status == RONDO_OK && i < file.hosts.count; i++)
    length += snprintf(result + length, 256 - length, "%s%s*%d", i ? " " : "",
                       file.hosts.items[i].address, file.hosts.items[i].slots);
  return status;
}

TEST(as_people_write_them) {
  static const char *const cases[][2] = {
      {"a\nb", "a*1 b*1"},
      {"\xEF\xBB\xBF"
       "a\r\n\r\n  B \t\r\n",
       "a*1 b*1"},
      {"a\rb\r", "a*1 b*1"},
      {"# mine\na # first\n#b\n", "a*1"},
      {"a slots=2 max_slots=8\nb\tSLOTS = 3\nc max-slots=4", "a*2 b*3 c*4"},
      {"a:2\nb:1 binding=user:0,1 user=me\na:2", "a*2 b*1 a*2"},
      {"me@a\nb\nA\n", "a*2 b*1"},
      {"w.1.x\nw.2.x\n10.0.0.1:2", "w.1.x*1 w.2.x*1 10.0.0.1*2"},
      {"fd00::2\n[FD00::3]:2\n[::1]\nfe80::1%Eth0 slots=2",
       "fd00::2*1 fd00::3*2 ::1*1 fe80::1%Eth0*2"},
      {"a:1 ifhn=10.1.0.1\nb ifhn = B-Fast\na:2", "10.1.0.1*1 b-fast*1 10.1.0.1*2"},
      {"a ifhn=fd00::1\na ifhn=fd00::2", "fd00::1*1 fd00::2*1"},
      {"head slots=0\na\nlogin:0\nb slots=2 max_slots=0", "a*1 b*2"},
      {"head slots=0 max_slots=8\na", "a*1"},
      {"// a\nb // c\n/* d\ne */\nf /* g */ slots=2\n/**/h/* # */i # /*\nj", "b*1 f*2 h*1 i*1 j*1"},
      {"a slots_max=2\nb max-cpu=3\nc count-max=4 cpu=2\nd user-name=me user_name=me port=2222",
       "a*2 b*3 c*2 d*1"},
      {"a ncpus=2\nb:2 binding=map=spread;cell=unit", "a*2 b*2"},
      {"a\n^me@b\nb slots=2\nc\n^C", "a*1"},
      {"n[08-10,3]", "n08*1 n09*1 n10*1 n3*1"},
      {"me@r[1-2]n[9-10].x slots=2", "r1n9.x*2 r1n10.x*2 r2n9.x*2 r2n10.x*2"},
      {"10.0.0.[1-2]:2\n[10.0.0.3]:2", "10.0.0.1*2 10.0.0.2*2 10.0.0.3*2"},
      {"a,b, a,a,\nn[1,2]*2,b*3", "a*1 b*1 a*2 n1*2 n2*2 b*3"},
      {"n[1-2]\nn[1-2]", "n1*1 n2*1 n1*1 n2*1"},
      {"rank\nslots", "rank*1 slots*1"}};
  for (size_t i = 0; i < COUNT_OF(cases); i++) {
    char result[256];
    assert_ok(read_text(cases[i][0], result));
    assert_string_equal(result, cases[i][1]);
  }
}

TEST(mistakes_name_their_line) {
  static const char *const cases[][2] = {{"a\r\nb slots=two", "line 2: 'two'"},
                                         {"a\n\nb c", "line 3: 'c'"},
                                         {"a;b", "line 1: 'a;b'"},
                                         {"a,,b", "line 1: ''"},
                                         {"a\n/* b\nc", "line 2: this comment is never closed"},
                                         {"/* a\n*/\nb slots=-1", "line 3: '-1'"},
                                         {"a:", "slots"},
                                         {"a*", "slots"},
                                         {"n[4-1]", "range"},
                                         {"n[1-", "range"},
                                         {"n[]", "range"},
                                         {"n[a-c]", "range"},
                                         {"n[1-2] ifhn=x", "share one ifhn"},
                                         {"a ifhn=x ifhn=y", "twice"},
                                         {"a ifhn=10.0.0.1/24", "'10.0.0.1/24'"},
                                         {"a ifhn=", "'ifhn'"},
                                         {"+n0", "allocation"},
                                         {"a:2:mlx5_0", "'a:2:mlx5_0'"},
                                         {"a slot=2", "'slot'"},
                                         {"a:0", "slots"},
                                         {"a:24600", "slots"},
                                         {"[::1", "line 1"},
                                         {"# none\n", "no hosts"}};
  for (size_t i = 0; i < COUNT_OF(cases); i++)
    assert_fails(read_text(cases[i][0], (char[256]){0}), RONDO_INVALID, cases[i][1]);
}

TEST(ranges_past_the_limit) {
  char result[256];
  assert_fails(read_text("n[1-999999999]", result), RONDO_TOO_LARGE, "4096");
  assert_fails(read_text("n[1-99][1-99][1-99]", result), RONDO_TOO_LARGE, "4096");
  assert_fails(read_text("n[1-4096]:0\nn[1-4096]:0\nm:0", result), RONDO_TOO_LARGE, "8192");
}

TEST(other_tools_files_are_named) {
  static const char *const cases[][2] = {
      {"{\"version\": 1,\n \"cables\": []}", "RONDO_CLUSTER"},
      {"[\n  {\"ssh\": \"a\", \"ips\": [\"10.0.0.1\"]}\n]", "MLX"},
      {"[[\"10.0.0.1:5000\"], [\"10.0.0.2:5000\"]]", "MLX"},
      {"{\n  \"worker\": [\"a\"]\n}", "like JSON"},
      {"# ranks\r\nrank 0=a slot=0\r\nrank 1=b slot=1:0-2\r\n", "rank file"},
      {"ClusterName=c\nNodeName=n[1-4] CPUs=8", "slurm.conf"},
      {"-np 2 --host a ./program", "application file"},
      {"0-3 ./program", "--multi-prog"},
      {"Host a\n  HostName 10.0.0.1", "ssh"},
      {"[workers]\na\nb", "Ansible"},
      {"hosts:\n  - a", "YAML"},
      {"a 4 all.q@a UNDEFINED", "Grid Engine"},
      {"127.0.0.1 localhost\n10.0.0.1\ta.x a", "/etc/hosts"},
      {"10.0.0.1:50052,10.0.0.2:50052", "RONDO_PORT"},
      {"host,slots\na,2", "table"}};
  for (size_t i = 0; i < COUNT_OF(cases); i++)
    assert_fails(read_text(cases[i][0], (char[256]){0}), RONDO_INVALID, cases[i][1]);
  assert_fails(read_text("10.0.0.1 slots=2\n10.0.0.2 slot=2", (char[256]){0}), RONDO_INVALID,
               "slot");
  assert_null(strstr(rondo_last_error(), "looks like"));
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(as_people_write_them), cmocka_unit_test(mistakes_name_their_line),
      cmocka_unit_test(ranges_past_the_limit), cmocka_unit_test(other_tools_files_are_named)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
