# The C tests. Each links only the layers that it tests.
.PHONY: test-c test-c-sanitize check-threads lint-includes

C_TESTS := kernels schedule forward_only clips
LOWER_LAYER := $(filter src/base/% src/media/% src/gpu/driver.c src/gpu/memory.c,$(CORE))
LINKED_INTO_kernels := $(CONVERTER)
LINKED_INTO_schedule := $(filter src/base/% src/access/index/% src/access/schedule/%,$(CORE))
LINKED_INTO_forward_only := $(LOWER_LAYER)
LINKED_INTO_clips := $(CORE)
LINKED_INTO_threads := $(CORE)

# With VT_SANITIZE, buffers come from the heap, where the sanitizers can follow them.
FLAGS_FOR_asan := -O1 -DVT_SANITIZE -fsanitize=address,undefined -fno-sanitize-recover=all
FLAGS_FOR_tsan := -O1 -DVT_SANITIZE -fsanitize=thread

# $(1) is a sanitizer. Its objects and programs go in build/$(1).
define sanitized_objects
build/$(1)/%.o: %.c $$(HEADERS)
	@mkdir -p $$(@D)
	@$$(CC) $$(C_FLAGS) $$(FLAGS_FOR_$(1)) $$(FFMPEG_CFLAGS) -c $$< -o $$@
endef

# $(1) is a program, $(2) its test, $(3) its objects' folder and $(4) its flags.
define c_test
$(1): $$(patsubst %.c,$(3)/%.o,tests/c/test_$(2).c $$(LINKED_INTO_$(2)))
	@$$(CC) -pthread $(4) $$^ $$(FFMPEG_LIBS) -lm -ldl -o $$@
endef

$(foreach sanitizer,asan tsan,$(eval $(call sanitized_objects,$(sanitizer))))
$(foreach test,$(C_TESTS),$(eval $(call c_test,build/test_$(test),$(test),build/objects,)))
$(foreach test,$(C_TESTS),$(eval $(call c_test,build/asan/test_$(test),$(test),build/asan,$(FLAGS_FOR_asan))))
$(eval $(call c_test,build/tsan/test_threads,threads,build/tsan,$(FLAGS_FOR_tsan)))

test-c: $(C_TESTS:%=build/test_%)
	@for test in $^; do $$test || exit; done

test-c-sanitize: $(C_TESTS:%=build/asan/test_%)
	@for test in $^; do ASAN_OPTIONS=detect_leaks=1 $$test || exit; done

# FFmpeg's calls of memcpy and the like would each be a report to suppress, which takes minutes, so they are ignored.
check-threads: build/tsan/test_threads
	@TSAN_OPTIONS="halt_on_error=1 ignore_interceptors_accesses=1 suppressions=tests/c/threads.supp" $<

lint-c: lint-includes

lint-includes:
	$(PYTHON) tools/check-includes
