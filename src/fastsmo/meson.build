headers = include_directories('_simd')

# The loops' small functions pass vectors around, and must melt into their callers.
always_inline = '-DCYTHON_INLINE=inline __attribute__((always_inline))'
# GCC would otherwise regroup chains of arithmetic that the source interleaves on purpose.
as_written = cc.get_supported_arguments('-fno-tree-ter', '-fno-schedule-insns2')

levels = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  levels += {
    'avx2': ['-mavx2', '-mfma'],
    'avx512': ['-mfma', '-mavx512f', '-mavx512dq', '-mavx512bw', '-mavx512vl',
               gnu + '-mprefer-vector-width=512'],
  }
endif

foreach level, flags : levels
  foreach bits : ['32', '64']
    name = f'@level@_float@bits@'
    py.extension_module(
      name, '_simd/loops.pyx',
      cython_args: ['--module-name', f'fastsmo._simd.@name@'],
      c_args: flags + as_written + [f'-DREAL_BITS=@bits@', always_inline],
      include_directories: headers,
      limited_api: '3.14', install: true, subdir: 'fastsmo/_simd',
    )
  endforeach
endforeach

modules = {
  '_simd': ['dispatch'],
  '_parallel': ['guard', 'scratch', 'pool', 'team', 'tasks'],

  '_data': ['matrix', 'compress', 'compensated', 'take', 'gram'],

  '_kernels': ['values', 'tiles', 'stored', 'cache', 'exact'],
  '_solvers/dual': ['smo', 'optimality', 'small'],
  '_problems': ['small_pairs'],
  '_models': ['expansion', 'pairwise', 'highest'],

  '_solvers': ['line_search'],
  '_solvers/linear': ['gaps', 'sweeps', 'smoothed', 'continuation', 'simplex', 'lasso'],

  '_solvers/sgd': ['subgradient'],
}
foreach folder, names : modules
  foreach name : names
    py.extension_module(
      name, folder / name + '.pyx',
      include_directories: headers,
      limited_api: '3.14', install: true, subdir: 'fastsmo' / folder,
    )
  endforeach
endforeach
