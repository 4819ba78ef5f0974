# The C tests. Each links only the layers that it tests.
.PHONY: test-c

build/test_kernels: $(call objects,tests/c/test_kernels.c $(CONVERTER))
	$(CC) -pthread $^ -lm -o $@

build/test_schedule: $(call objects,tests/c/test_schedule.c src/base/error.c src/access/index/index.c $(filter src/access/schedule/%,$(CORE)))
	$(CC) -pthread $^ -lm -o $@

test-c: build/test_kernels build/test_schedule
	build/test_kernels
	build/test_schedule
