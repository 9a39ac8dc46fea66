# Slurm sends USR1 shortly before the time is up. It sends TERM to every process of a job that is
# pre-empted, requeued or cancelled, and this shell must outlast the save.
late=
trap 'late=1; kill -TERM "$!"' USR1
trap : TERM
"$@" &
while
    wait "$!"
    status=$?
    kill -0 "$!" 2>/dev/null
do :; done
if [ "$status" != 0 ] && [ -n "$late" ] && [ "${SLURM_RESTART_COUNT:-0}" -lt 100 ]; then
    job=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}
    scontrol requeue "${job:-$SLURM_JOB_ID}"
fi
exit "$status"
