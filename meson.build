project(
  'fastsmo', 'c', 'cython',
  meson_version: '>=1.3',
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')
if cc.get_id() == 'msvc'
  error('fastsmo needs the vector extensions of GCC or Clang: set CC=clang-cl.')
endif

checks = get_option('bounds_checks') ? 'True' : 'False'
add_project_arguments(
  '-I', meson.project_source_root() / 'src',
  '-X', 'language_level=3,cdivision=True,cpow=True,wraparound=False,auto_pickle=False',
  '-X', f'boundscheck=@checks@,initializedcheck=@checks@',
  language: 'cython',
)

# These let loops vectorise and fuse multiply-adds; none of them reorders arithmetic.
gnu = cc.get_id() == 'clang-cl' ? '/clang:' : ''
foreach flag : ['-fno-math-errno', '-fno-trapping-math', '-fno-strict-aliasing', '-ffp-contract=fast']
  add_project_arguments(gnu + flag, language: 'c')
endforeach

subdir('src/fastsmo')

# Only Python files and type information are copied. Anything else in src/ is a source, or a
# leftover such as a module built in place, which would take the place of the one built here.
not_shipped = run_command(py, 'tools/not_shipped.py', 'src/fastsmo', check: true)
install_subdir(
  'src/fastsmo',
  install_dir: py.get_install_dir(),
  exclude_files: not_shipped.stdout().splitlines(),
)
